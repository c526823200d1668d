"""The skill library, and the pretraining and teaching that fill it."""
