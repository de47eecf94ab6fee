"""A fitted model, and the one driver of the phases that makes it."""

from .fit import fit, fit_tree, start_stream
from .model import Model
from .state import model_from_state, state_of

__all__ = ["Model", "fit", "fit_tree", "model_from_state", "start_stream", "state_of"]
