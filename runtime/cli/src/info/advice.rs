//! What would make jobs on this host faster or safer.

use twinrail::settings::Settings;

use super::host::{Host, Rail, Sockets};

pub(super) fn advise(host: &Host, settings: &Settings) -> Vec<String> {
    let rails_where = |test: &dyn Fn(&Rail, &Sockets) -> bool| {
        let rails = host.rails.iter().filter(|rail| rail.sockets.as_ref().is_ok_and(|sockets| test(rail, sockets)));
        Some(rails.map(|rail| rail.name.as_str()).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let wanted = settings.socket_buffer;
    let advice = [
        host.rails.is_empty().then(|| "No NIC is up and has an address, so jobs are limited to this host.".into()),
        rails_where(&|_, got| got.receive_buffer.min(got.send_buffer) < wanted).map(|_| {
            format!(
                "The kernel grants smaller socket buffers than were asked for, which limits bandwidth. To lift that: \
                 sysctl -w net.core.rmem_max={wanted} net.core.wmem_max={wanted}"
            )
        }),
        rails_where(&|_, got| got.fell_back && cfg!(target_os = "linux")).map(|_| {
            "io_uring is refused, by a container's seccomp profile or by kernel.io_uring_disabled. Plain sockets work \
             as well, with more system calls when a rank has many peers."
                .into()
        }),
        rails_where(&|_, got| !(got.gso && got.gro)).map(|rails| {
            let cause = if settings.offload { "They need Linux 5.0 or later." } else { "Set offload to on." };
            format!("Without GSO and GRO on {rails}, large messages are several times slower. {cause}")
        }),
        rails_where(&|rail, _| rail.far)
            .map(|rails| format!("This process may not run on the NUMA node of {rails}. Bind ranks near their NICs.")),
        host.ptrace_scope.filter(|&scope| scope > 0 && settings.direct_copy).map(|scope| {
            format!(
                "kernel.yama.ptrace_scope is {scope}, so large messages between this host's processes may be copied \
                 twice instead of once."
            )
        }),
        (!settings.checksums).then(|| "Checksums are off, so a damaged message can be delivered.".into()),
    ];
    advice.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice_after(change: impl FnOnce(&mut Sockets, &mut Settings)) -> Vec<String> {
        let mut settings = Settings::default();
        let (send_buffer, receive_buffer) = (settings.socket_buffer, settings.socket_buffer);
        let (backend, reason) = Default::default();
        let mut sockets =
            Sockets { backend, reason, fell_back: false, gso: true, gro: true, send_buffer, receive_buffer };
        change(&mut sockets, &mut settings);
        let rail = Rail { name: "eth0".into(), address: String::new(), mtu: 1500, far: false, sockets: Ok(sockets) };
        advise(&Host { cores: 1, rails: vec![rail], ptrace_scope: Some(0) }, &settings)
    }

    #[test]
    fn a_host_gets_the_advice_that_applies_and_no_other() {
        assert_eq!(advice_after(|_, _| ()), [""; 0]);
        for (advice, expected) in [
            (advice_after(|got, _| got.receive_buffer = 212_992), "net.core.rmem_max=4194304"),
            (advice_after(|got, _| got.gro = false), "GRO on eth0"),
            (advice_after(|_, settings| settings.checksums = false), "Checksums are off"),
        ] {
            assert!(matches!(&advice[..], [only] if only.contains(expected)), "{advice:?}");
        }
    }
}
