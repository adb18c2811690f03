"""Diagnosis and advice in the running agent."""
