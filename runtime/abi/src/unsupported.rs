//! The rest of the ABI. Each function links, and raises `MPI_ERR_UNSUPPORTED_OPERATION` with its name.

use std::ffi::c_int;

use crate::comm::Communicator;
use crate::error;
use crate::handle::Handle;

fn refuse(function: &str, comm: Handle<Communicator>) -> c_int {
    error::raise(function, comm, error!(UNSUPPORTED_OPERATION, "Twinrail does not provide this function"))
}

/// Defines functions that read only their communicator, which follows so many other arguments.
///
/// Every argument before it is an integer or a pointer, and so takes one register or one word of the stack.
macro_rules! unsupported {
    (without a communicator: $($name:ident)*) => {$(
        symbols!(stringify!($name), fn() -> c_int { refuse(concat!("MPI_", stringify!($name)), Handle::NULL) });
    )*};
    (($($before:ident)*) comm: $($name:ident)*) => {
        unsupported!(@each ($($before: usize,)* comm: Handle<Communicator>) comm $($name)*);
    };
    (@each $parameters:tt $comm:ident $($name:ident)*) => {$(
        symbols!(stringify!($name), fn $parameters -> c_int { refuse(concat!("MPI_", stringify!($name)), $comm) });
    )*};
}

unsupported! { without a communicator:
    Abi_get_fortran_booleans Abi_get_fortran_info Abi_set_fortran_booleans Abi_set_fortran_info Accumulate Accumulate_c
    Close_port Comm_create_from_group Comm_disconnect Comm_join Compare_and_swap Fetch_and_op File_call_errhandler
    File_close File_create_errhandler File_delete File_get_amode File_get_atomicity File_get_byte_offset
    File_get_errhandler File_get_group File_get_info File_get_position File_get_position_shared File_get_size
    File_get_type_extent File_get_type_extent_c File_get_view File_iread File_iread_c File_iread_all File_iread_all_c
    File_iread_at File_iread_at_c File_iread_at_all File_iread_at_all_c File_iread_shared File_iread_shared_c
    File_iwrite File_iwrite_c File_iwrite_all File_iwrite_all_c File_iwrite_at File_iwrite_at_c File_iwrite_at_all
    File_iwrite_at_all_c File_iwrite_shared File_iwrite_shared_c File_preallocate File_read File_read_c File_read_all
    File_read_all_c File_read_all_begin File_read_all_begin_c File_read_all_end File_read_at File_read_at_c
    File_read_at_all File_read_at_all_c File_read_at_all_begin File_read_at_all_begin_c File_read_at_all_end
    File_read_ordered File_read_ordered_c File_read_ordered_begin File_read_ordered_begin_c File_read_ordered_end
    File_read_shared File_read_shared_c File_seek File_seek_shared File_set_atomicity File_set_errhandler File_set_info
    File_set_size File_set_view File_sync File_write File_write_c File_write_all File_write_all_c File_write_all_begin
    File_write_all_begin_c File_write_all_end File_write_at File_write_at_c File_write_at_all File_write_at_all_c
    File_write_at_all_begin File_write_at_all_begin_c File_write_at_all_end File_write_ordered File_write_ordered_c
    File_write_ordered_begin File_write_ordered_begin_c File_write_ordered_end File_write_shared File_write_shared_c Get
    Get_c Get_accumulate Get_accumulate_c Get_hw_resource_info Grequest_complete Grequest_start Group_from_session_pset
    Intercomm_create_from_groups Lookup_name Open_port Parrived Pready Pready_list Pready_range Publish_name Put Put_c
    Raccumulate Raccumulate_c Register_datarep Register_datarep_c Rget Rget_c Rget_accumulate Rget_accumulate_c Rput
    Rput_c Session_attach_buffer Session_attach_buffer_c Session_call_errhandler Session_create_errhandler
    Session_detach_buffer Session_detach_buffer_c Session_finalize Session_flush_buffer Session_get_errhandler
    Session_get_info Session_get_nth_pset Session_get_num_psets Session_get_pset_info Session_iflush_buffer Session_init
    Session_set_errhandler Type_create_f90_complex Type_create_f90_integer Type_create_f90_real Unpublish_name
    Win_attach Win_call_errhandler Win_complete Win_create_errhandler Win_create_keyval Win_delete_attr Win_detach
    Win_fence Win_flush Win_flush_all Win_flush_local Win_flush_local_all Win_free Win_free_keyval Win_get_attr
    Win_get_errhandler Win_get_group Win_get_info Win_get_name Win_lock Win_lock_all Win_post Win_set_attr
    Win_set_errhandler Win_set_info Win_set_name Win_shared_query Win_shared_query_c Win_start Win_sync Win_test
    Win_unlock Win_unlock_all Win_wait T_category_changed T_category_get_categories T_category_get_cvars
    T_category_get_events T_category_get_index T_category_get_info T_category_get_num T_category_get_num_events
    T_category_get_pvars T_cvar_get_index T_cvar_get_info T_cvar_get_num T_cvar_handle_alloc T_cvar_handle_free
    T_cvar_read T_cvar_write T_enum_get_info T_enum_get_item T_event_callback_get_info T_event_callback_set_info
    T_event_copy T_event_get_index T_event_get_info T_event_get_num T_event_get_source T_event_get_timestamp
    T_event_handle_alloc T_event_handle_free T_event_handle_get_info T_event_handle_set_info T_event_read
    T_event_register_callback T_event_set_dropped_handler T_finalize T_init_thread T_pvar_get_index T_pvar_get_info
    T_pvar_get_num T_pvar_handle_alloc T_pvar_handle_free T_pvar_read T_pvar_readreset T_pvar_reset
    T_pvar_session_create T_pvar_session_free T_pvar_start T_pvar_stop T_pvar_write T_source_get_info T_source_get_num
    T_source_get_timestamp
}

unsupported! { () comm:
    Barrier_init Comm_remote_group Comm_remote_size Dist_graph_create Dist_graph_create_adjacent Dist_graph_neighbors
    Dist_graph_neighbors_count File_open Graph_create Graph_get Graph_map Graph_neighbors Graph_neighbors_count
    Graphdims_get Intercomm_create Intercomm_merge
}

unsupported! { (_a) comm:
    Win_create_dynamic
}

unsupported! { (_a _b _c) comm:
    Comm_accept Comm_connect Win_allocate Win_allocate_c Win_allocate_shared Win_allocate_shared_c
}

unsupported! { (_a _b _c _d) comm:
    Bcast_init Bcast_init_c Win_create Win_create_c
}

unsupported! { (_a _b _c _d _e) comm:
    Allreduce_init Allreduce_init_c Comm_spawn Exscan_init Exscan_init_c Reduce_scatter_block_init
    Reduce_scatter_block_init_c Reduce_scatter_init Reduce_scatter_init_c Scan_init Scan_init_c
}

unsupported! { (_a _b _c _d _e _f) comm:
    Allgather_init Allgather_init_c Alltoall_init Alltoall_init_c Comm_spawn_multiple Ineighbor_allgather
    Ineighbor_allgather_c Ineighbor_alltoall Ineighbor_alltoall_c Neighbor_allgather Neighbor_allgather_c
    Neighbor_allgather_init Neighbor_allgather_init_c Neighbor_alltoall Neighbor_alltoall_c Neighbor_alltoall_init
    Neighbor_alltoall_init_c Precv_init Psend_init Reduce_init Reduce_init_c
}

unsupported! { (_a _b _c _d _e _f _g) comm:
    Allgatherv_init Allgatherv_init_c Gather_init Gather_init_c Ineighbor_allgatherv Ineighbor_allgatherv_c
    Neighbor_allgatherv Neighbor_allgatherv_c Neighbor_allgatherv_init Neighbor_allgatherv_init_c Scatter_init
    Scatter_init_c
}

unsupported! { (_a _b _c _d _e _f _g _h) comm:
    Alltoallv_init Alltoallv_init_c Alltoallw_init Alltoallw_init_c Gatherv_init Gatherv_init_c Ineighbor_alltoallv
    Ineighbor_alltoallv_c Ineighbor_alltoallw Ineighbor_alltoallw_c Neighbor_alltoallv Neighbor_alltoallv_c
    Neighbor_alltoallv_init Neighbor_alltoallv_init_c Neighbor_alltoallw Neighbor_alltoallw_c Neighbor_alltoallw_init
    Neighbor_alltoallw_init_c Scatterv_init Scatterv_init_c
}
