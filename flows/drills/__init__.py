"""Drills: experiments that score the detectors against ground truth and a control."""
