fn main() -> std::process::ExitCode {
    keyfleet::main()
}
