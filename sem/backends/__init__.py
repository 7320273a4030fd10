"""The devices that step a discrete problem, behind one interface. They trace the laws, and hold none themselves."""
