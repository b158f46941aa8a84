"""Engines that map each line along an axis to another: softmax and its kin, and scans."""
