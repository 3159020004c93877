"""Users' graphs in any form, from files or from memory."""
