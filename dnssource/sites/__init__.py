"""Several clusters serve one zone. Each offers its own records, fetches the others', and answers from all of them.

`site.py` joins the parts. `offering.py` and `own.py` make this site's offer, `peer.py` keeps a copy of another's,
`wire.py` is what passes between the two, and `result.py` turns the offers for a name into its answer.
"""
