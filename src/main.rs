//! The `provisionerd` binary.

fn main() -> std::process::ExitCode {
    provisionerd::main()
}
