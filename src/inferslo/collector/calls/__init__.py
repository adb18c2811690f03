"""Joins the attempts that share a `call_id` into the one request that the caller made."""
