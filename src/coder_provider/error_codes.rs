//! The phrases in a job's error that Coder turns into error codes.

/// Phrase and code. Coder's clients act on the code, so no other error may contain the phrase.
pub const CODES: [(&str, &str); 2] = [
    ("required template variables", "REQUIRED_TEMPLATE_VARIABLES"),
    ("missing parameter", "MISSING_TEMPLATE_PARAMETER"),
];
