"""Diagnosis at the valve: single sub-modules, from capacitor voltages and commands."""
