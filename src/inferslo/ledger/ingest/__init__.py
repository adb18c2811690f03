"""The one way into the ledger, for the running agent and for saved files."""
