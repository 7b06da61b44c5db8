"""The functions of op-plugin, a file for each family. `adapting.py` tells how one is declared."""
