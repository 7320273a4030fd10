"""Constitutive laws and filters at one point, written as plain arithmetic. They know no mesh and no device."""
