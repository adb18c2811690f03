"""Tells Alertmanager, Slack, PagerDuty, webhooks and Sentry of alerts, each from a queue of its own."""
