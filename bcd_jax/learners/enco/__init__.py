"""ENCO (Lippe, Cohen and Gavves 2022).

`pair.py`, `study.py` and `table.py` feed the authors' method in `core.py`. `refined.py` is the form
that `discover` runs.
"""
