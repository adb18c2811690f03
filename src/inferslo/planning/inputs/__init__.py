"""Gathers what `inferslo plan` needs: traffic from a ledger, prices, machines and load tests."""
