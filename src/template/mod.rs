//! Template archives and the HCL inside them.
