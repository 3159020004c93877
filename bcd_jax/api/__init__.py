"""One function a command. Only here are computing, files and pages joined."""
