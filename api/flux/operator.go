package flux

import operatorv1 "github.com/keelson-dev/keelson/api/fluxoperator/v1"

// The kinds of the Flux Operator. A FluxInstance is only read from files.
var (
	ResourceSet              = operatorv1.GroupVersion.WithKind(operatorv1.ResourceSetKind)
	ResourceSetInputProvider = operatorv1.GroupVersion.WithKind(operatorv1.ResourceSetInputProviderKind)
	FluxInstance             = operatorv1.GroupVersion.WithKind("FluxInstance")
)
