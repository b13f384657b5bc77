//! Keeping a job's URL away from private addresses, by name and by number.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use ip_network::{Ipv4Network, Ipv6Network};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0} is at a private address; to allow that, add it to `fetch.private_hosts`")]
pub(crate) struct PrivateAddress(String);

/// The guard is the HTTP client's resolver, so it checks the very addresses that are then dialled.
#[derive(Clone)]
pub(crate) struct Guard(Arc<[String]>);

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => Ipv4Network::from(address).is_global() && !address.is_multicast(),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // A Teredo address hides an IPv4 address.
            [0x2001, 0, ..] => false,
            [first, ..] => first >> 13 == 1 && Ipv6Network::from(address).is_global(),
        },
    }
}

impl Guard {
    pub fn new<'a>(allowed: impl Iterator<Item = &'a str>) -> Self {
        Self(allowed.map(|host| host.trim().to_lowercase()).filter(|host| !host.is_empty()).collect())
    }

    fn check(&self, host: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), PrivateAddress> {
        let is_allowed = self.0.iter().any(|allowed| allowed == "*" || allowed == host);
        if is_allowed || addresses.into_iter().all(is_public) { Ok(()) } else { Err(PrivateAddress(host.to_owned())) }
    }

    /// A literal IP address never reaches the resolver, so it is checked here.
    pub fn check_literal(&self, url: &Url) -> Result<(), PrivateAddress> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        self.check(url.host_str().unwrap_or_default(), address)
    }

    /// Checks a host name when requests go through a proxy, which resolves names for itself.
    pub async fn check_name(&self, host: &str) -> Result<(), PrivateAddress> {
        let addresses = tokio::net::lookup_host((host, 0)).await.into_iter().flatten();
        self.check(host, addresses.map(|address| address.ip()))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            guard.check(name.as_str(), addresses.iter().map(SocketAddr::ip))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass_however_they_are_written() {
        let passes =
            |guard: &Guard, host: &str| guard.check_literal(&format!("http://{host}/").parse().unwrap()).is_ok();
        let guard = Guard::new(["10.1.1.1"].into_iter());
        let private = "127.0.0.1 127.1 0x7f000001 2130706433 0177.0.0.1 0.0.0.0 10.0.0.8 172.16.0.1 192.168.1.1 169.254.1.1 \
            100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [::10.0.0.1] [fd00::1] [fe80::1] \
            [ff02::1] [64:ff9b::a00:1] [2002:7f00:1::] [2001::1]";
        for host in private.split_whitespace() {
            assert!(!passes(&guard, host), "{host}");
        }
        for host in ["93.184.216.34", "[2606:2800:220:1::1]", "[64:ff9b::5db8:d822]", "10.1.1.1"].iter() {
            assert!(passes(&guard, host), "{host}");
        }
        // One private address among a name's is enough to refuse it.
        assert!(guard.check("a.example", ["93.184.216.34", "10.0.0.1"].map(|text| text.parse().unwrap())).is_err());
    }
}
