"""Whether a method follows a bias of the data instead of the causes.

`methods.py` asks a method about each case of an `Audit`, and `verdicts.py` has the form of the
result. There are two audits, of pairs and of graphs, each with its data and its rule.
"""
