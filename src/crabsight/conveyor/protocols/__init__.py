"""How results reach controllers: one module for each `LineProtocol`, all run by `gateway`."""
