"""Stands in front of a package that Jupyter brings along, and that no test needs.

jsonschema imports it if it can, only to check IRIs, and that import builds parsers for longer than
LangChain takes to load. Every process that imports Chroma or nbformat would wait for it.
"""

raise ImportError("rfc3987_syntax is left out of the tests")
