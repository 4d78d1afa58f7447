"""Asks an autoscaler for all of a gang's nodes at once, by a ProvisioningRequest."""
