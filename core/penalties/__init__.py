"""The penalties on weights, with their proximal steps and optimality conditions."""
