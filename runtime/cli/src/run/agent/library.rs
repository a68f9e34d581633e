//! Letting C programs find Twinrail's MPI library.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;

/// The variable that tells the loader where to look.
pub const PATH: &str = "LD_LIBRARY_PATH";
/// The name that programs ask for.
const SONAME: &str = "libmpi_abi.so.1";
/// Where the library may be, from the command's directory: as cargo builds it, and as it is installed.
const PLACES: [&str; 4] = ["libmpi_abi.so", SONAME, "../lib/twinrail/libmpi_abi.so.1", "../lib/libmpi_abi.so.1"];

/// Links the library into `directory` and returns a library path that begins there, if the library is installed.
///
/// Putting the library's own directory first would also change which other libraries a program gets.
pub fn offer(directory: &Path, path: Option<OsString>) -> anyhow::Result<Option<OsString>> {
    let command = env::current_exe()?;
    let Some(library) = PLACES.map(|place| command.with_file_name(place)).into_iter().find(|file| file.exists()) else {
        return Ok(None);
    };
    symlink(library, directory.join(SONAME))?;
    let rest = path.iter().filter(|path| !path.is_empty()).flat_map(env::split_paths);
    Ok(Some(env::join_paths([directory.into()].into_iter().chain(rest))?))
}
