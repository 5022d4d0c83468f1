"""Turns Cluster API objects of the GCP provider into a VPC, subnets and a GKE cluster."""

from netctl.controllers.managedcluster.controller import register
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.kinds import Problem
from netctl.controllers.managedcluster.offline import Finding, check_documents
from netctl.controllers.managedcluster.options import Options, Timing

__all__ = ["Facts", "Finding", "Options", "Problem", "Timing", "check_documents", "register"]
