"""The command line.

A command is a module registered under the `edge_decide.commands` entry point. Its docstring is its
help, `add_arguments(parser)` declares its arguments, and `run(arguments)` does the work.
"""
