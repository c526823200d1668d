"""The MuJoCo twin, its tasks and their scripted demonstrators. No torch."""
