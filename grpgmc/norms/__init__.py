"""Each penalty's value, proximal map and optimality conditions, on working coordinates."""
