"""From any local score, by a search for parents and a sum over orders, to graphs."""
