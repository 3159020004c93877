"""What interventions would do, and which one to try next."""
