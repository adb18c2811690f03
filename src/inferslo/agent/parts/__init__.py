"""What runs beside the engine: each watches, samples or delivers one thing."""
