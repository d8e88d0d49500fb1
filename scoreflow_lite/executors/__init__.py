"""The frozen models that answer operators: local or on a server, behind one cache and one meter."""
