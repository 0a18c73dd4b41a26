"""Quantile forecasts of one series. Its modules import torch, so this file imports nothing."""
