"""The readers of users' files. The modules here are shared by the subpackages, which read one kind of input each."""
