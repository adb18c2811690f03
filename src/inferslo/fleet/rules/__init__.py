"""Prometheus rules that hold a whole fleet to the objectives, by the agent's own policy.

The logic is generic over objectives: it reads each one's figures from the series `inferslo:policy`.
`inferslo rules` writes them as constants; the Helm chart copies them from the agents' gauges.
`names` lists the recorded series, and which of them dashboards may use.
"""
