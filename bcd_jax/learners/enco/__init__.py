"""ENCO (Lippe, Cohen and Gavves 2022). `pair.py` and `table.py` feed the method in `core.py`."""
