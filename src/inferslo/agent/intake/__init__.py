"""What live input goes through before the ingest pipeline: dating, joining attempts, and noting losses."""
