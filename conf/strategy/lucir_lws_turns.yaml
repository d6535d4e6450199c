# @package _global_
# LUCIR + LWS with all that blp_turns has besides its method, for a fair comparison.
defaults:
  - lucir_lws_muon
  - _self_

strategy:
  _target_: rcl.strategies.lucir_turns.TurnedLUCIR
