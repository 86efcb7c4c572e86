"""A path to records: recognises, decompresses, maps, demangles and disassembles."""
