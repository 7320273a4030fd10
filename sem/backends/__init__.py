"""The devices, behind one small interface. They know no equation."""
