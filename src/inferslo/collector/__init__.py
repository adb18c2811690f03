"""Reads logs, pushes and telemetry, and turns them into batches and samples."""
