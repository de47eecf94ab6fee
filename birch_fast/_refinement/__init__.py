"""Phase 4: scans of the rows that label them, and improve the clusters where that pays."""

from .lloyd import refine_centers
from .repair import conclude, finish_centers, narrow
from .scanner import Scanner

__all__ = ["Scanner", "conclude", "finish_centers", "narrow", "refine_centers"]
