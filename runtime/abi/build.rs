//! Gives the library the name that programs built for the standard ABI ask the loader for.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    }
}
