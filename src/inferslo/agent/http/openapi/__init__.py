"""/openapi.json, which is put together when it is first asked for."""
