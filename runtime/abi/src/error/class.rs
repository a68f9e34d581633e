//! The standard's error classes.

macro_rules! classes {
    ($($class:ident $meaning:literal)*) => {
        /// An error class. The ABI numbers them in this order, and each is also the code that the library returns.
        #[allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms, reason = "the standard's list")]
        #[derive(Clone, Copy)]
        pub enum Class {
            SUCCESS,
            $($class),*
        }

        /// The name and meaning of each class, by its number.
        pub const CLASSES: &[(&str, &str)] =
            &[("MPI_SUCCESS", "no error"), $((concat!("MPI_ERR_", stringify!($class)), $meaning)),*];
    };
}

classes! {
    BUFFER "invalid buffer"
    COUNT "invalid count"
    TYPE "invalid datatype"
    TAG "invalid tag"
    COMM "invalid communicator"
    RANK "invalid rank"
    REQUEST "invalid request"
    ROOT "invalid root"
    GROUP "invalid group"
    OP "invalid operator"
    TOPOLOGY "invalid topology"
    DIMS "invalid dimensions"
    ARG "invalid argument"
    UNKNOWN "unknown error"
    TRUNCATE "message truncated"
    OTHER "other error"
    INTERN "internal error"
    PENDING "the request is still pending"
    IN_STATUS "the statuses hold the errors"
    ACCESS "permission denied"
    AMODE "invalid access mode"
    ASSERT "invalid assertion"
    BAD_FILE "invalid file name"
    BASE "invalid base address"
    CONVERSION "data conversion failed"
    DISP "invalid displacement"
    DUP_DATAREP "the data representation is already registered"
    FILE_EXISTS "the file exists"
    FILE_IN_USE "the file is in use"
    FILE "invalid file"
    INFO_KEY "invalid info key"
    INFO_NOKEY "no such info key"
    INFO_VALUE "invalid info value"
    INFO "invalid info object"
    IO "input or output failed"
    KEYVAL "invalid attribute key"
    LOCKTYPE "invalid lock type"
    NAME "no such service name"
    NO_MEM "out of memory"
    NOT_SAME "the ranks disagree on a collective call"
    NO_SPACE "out of space"
    NO_SUCH_FILE "no such file"
    PORT "invalid port name"
    QUOTA "quota exceeded"
    READ_ONLY "the file is read-only"
    RMA_ATTACH "the memory cannot be attached"
    RMA_CONFLICT "conflicting accesses to a window"
    RMA_RANGE "access outside a window"
    RMA_SHARED "the memory cannot be shared"
    RMA_SYNC "invalid window synchronization"
    SERVICE "invalid service name"
    SIZE "invalid size"
    SPAWN "processes could not be spawned"
    UNSUPPORTED_DATAREP "unsupported data representation"
    UNSUPPORTED_OPERATION "unsupported operation"
    WIN "invalid window"
    RMA_FLAVOR "wrong kind of window"
    PROC_ABORTED "another process has failed"
    VALUE_TOO_LARGE "the value is too large to store"
    SESSION "invalid session"
    ERRHANDLER "invalid error handler"
    ABI "ABI error"
}
