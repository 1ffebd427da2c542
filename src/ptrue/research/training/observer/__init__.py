"""Fitting an observer's head on labelled answers."""

from ptrue.research.training.observer.training import train_observer

__all__ = ["train_observer"]
