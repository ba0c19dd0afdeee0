"""What saving says of a CA, held to what `openssl verify` and Go say of a certificate that it signs."""

import ssl
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from certs import constraints, pki
from certs.verifier import rejection_of, verify
from controlplane.models import Cluster
from tests.certs.files import Files
from tests.certs.made_by_openssl import RSA, USUAL, Made, below, issuing, openssl, permitting, under_rsa
from tests.certs.tls import Brought, go_accepts, handshake, openssl_accepts

HOST = "web.shop.svc"
PSS = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:"
DIRECTORY = "[directory]\nO = Example"
ORDINARY_CLIENT = ("-auth_level", "2", "-policy_check", "-policy", "2.5.29.32.0")

ACCEPTED = {
    "EC root": lambda: Made("root"),
    "RSA under SHA-384": lambda: under_rsa(key=RSA, signing="-sha384"),
    "P-521": lambda: issuing(key="-algorithm EC -pkeyopt ec_paramgen_curve:P-521"),
    "Ed25519": lambda: Made("issuing", Made("root", key="-algorithm ED25519"), key="-algorithm ED25519"),
    "RSA-PSS signature": lambda: under_rsa(signing=PSS + "digest"),
    "root that signed itself with SHA-1": lambda: below(key=RSA, signing="-sha1"),
    "path length 0": lambda: issuing(basicConstraints="critical,CA:TRUE,pathlen:0"),
    "serverAuth": lambda: issuing(extendedKeyUsage="serverAuth,clientAuth"),
    "Microsoft's extensions and a policy": lambda: issuing(
        certificatePolicies="1.3.6.1.4.1.99999.1",
        crlDistributionPoints="URI:ldap:///CN=root?certificateRevocationList",
        more="1.3.6.1.4.1.311.21.1 = ASN1:INTEGER:0\n1.3.6.1.4.1.311.20.2 = ASN1:BMPSTRING:SubCA",
    ),
    "constraints that admit both names": lambda: permitting(".svc", "Cluster.Local"),
    "constraints on addresses": lambda: issuing(nameConstraints="critical,excluded;IP:0.0.0.0/0.0.0.0"),
    "policy constraints that are not reached": lambda: issuing(policyConstraints="requireExplicitPolicy:5"),
}
REFUSED = {
    'issuing permit only ".cluster.local", and not': lambda: permitting(".cluster.local"),
    'root permit only ".svc", and not': lambda: Made("issuing", permitting(".svc", name="root")),
    'issuing exclude "local"': lambda: issuing(nameConstraints="excluded;DNS:local"),
    "issuing has name constraints that": lambda: issuing(nameConstraints="permitted;dirName:directory", more=DIRECTORY),
    "root allows 0 CAs": lambda: below(basicConstraints="critical,CA:TRUE,pathlen:0"),
    "issuing is not a CA": lambda: issuing(keyUsage="digitalSignature"),
    "issuing may not issue server certificates": lambda: issuing(extendedKeyUsage="clientAuth"),
    "root may not issue server certificates": lambda: below(extendedKeyUsage="codeSigning"),
    "root has a critical extension that clients do not know (1.2.3.4)": lambda: below(
        more="1.2.3.4 = critical,ASN1:NULL"
    ),
    "issuing has policy constraints": lambda: issuing(policyConstraints="critical,requireExplicitPolicy:0"),
    "root has a key that is too weak": lambda: below(key="-algorithm RSA -pkeyopt rsa_keygen_bits:1024"),
    "it is an RSA key of 1024 bits": lambda: issuing(key="-algorithm RSA -pkeyopt rsa_keygen_bits:1024"),
    "it is a DSA key": lambda: issuing(key="DSA"),
    "restricted to PSS": lambda: issuing(key="-algorithm RSA-PSS -pkeyopt rsa_keygen_bits:2048"),
    "issuing is signed with SHA-1": lambda: issuing(signing="-sha1"),
    "issuing is signed with MD5": lambda: under_rsa(signing="-md5"),
}
ONLY_STRICT_CLIENTS_REFUSE = {
    "root (CA cert does not include key usage": lambda: below(keyUsage=None),
    "issuing (Basic Constraints of CA cert not marked critical": lambda: issuing(basicConstraints="CA:TRUE"),
    "issuing (Missing Subject Key Identifier": lambda: issuing(subjectKeyIdentifier="none"),
    "issuing (Missing Authority Key Identifier": lambda: issuing(authorityKeyIdentifier="none"),
}
ONLY_GO_REFUSES = {
    "salt is not as long as its hash": lambda: under_rsa(signing=PSS + "max"),
    "negative serial number": lambda: issuing(signing="-set_serial -5"),
    "signed with SHA224": lambda: issuing(signing="-sha224"),
    "the curve brainpoolP256r1": lambda: below(key="-algorithm EC -pkeyopt ec_paramgen_curve:brainpoolP256r1"),
    "critical name constraints on directory": lambda: issuing(
        nameConstraints="critical,excluded;dirName:directory", more="[directory]\nO = Another"
    ),
}


@pytest.fixture
def save(pullplane):
    Cluster.objects.create(name="main", suspended=True)
    document = {"kind": "CertificateAuthority", "name": "ca", "cluster": "main"}
    return lambda fields, status=0: pullplane.apply(document | fields, status=status).err


def leaf_of(made, names=(HOST, f"{HOST}.cluster.local")):
    now = timezone.now()
    return pki.issue(pki.load_pair(made.chain, made.key), "ecdsa-p256", names, "uid", now, now + timedelta(days=1))


def served_by(made):
    """The arguments for a client, with a certificate that is signed as Pullplane would sign it."""
    leaf = leaf_of(made)
    chain = pki.pem(leaf.certificate) + made.chain.removesuffix(made.root)
    return Files(chain, pki.key_pem(leaf.key), made.root), made.root, HOST


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_ca_that_every_client_accepts_is_saved_without_a_word(save, case):
    made = ACCEPTED[case]()

    assert save(made.fields) == ""
    served = served_by(made)
    assert handshake(*served)
    assert openssl_accepts(*served)
    assert go_accepts(*served)


@pytest.mark.filterwarnings("ignore:DSA is deprecated")
@pytest.mark.parametrize("cause", REFUSED)
def test_a_ca_whose_certificates_would_not_verify_is_refused_with_the_cause(save, pullplane, cause):
    made = REFUSED[cause]()

    assert cause in save(made.fields, status=2)
    assert pullplane.get("certificate-authorities") == []
    if "DSA" not in cause:  # Pullplane cannot even sign with that.
        assert not openssl_accepts(*served_by(made), checks=ORDINARY_CLIENT)


@pytest.mark.parametrize("cause", ONLY_STRICT_CLIENTS_REFUSE)
def test_a_ca_that_only_strict_clients_refuse_is_saved_with_a_warning(save, cause):
    made = ONLY_STRICT_CLIENTS_REFUSE[cause]()

    assert f"Strict clients, such as Python 3.13, will refuse {cause}" in save(made.fields)
    served = served_by(made)
    assert not openssl_accepts(*served)
    assert openssl_accepts(*served, checks=ORDINARY_CLIENT)
    assert go_accepts(*served)


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
@pytest.mark.parametrize("cause", ONLY_GO_REFUSES)
def test_a_first_ca_that_only_go_refuses_is_saved_with_a_warning(save, cause):
    made = ONLY_GO_REFUSES[cause]()

    warning = save(made.fields)
    assert "Go clients, such as the API server, will refuse" in warning
    assert cause in warning
    assert openssl_accepts(*served_by(made), checks=ORDINARY_CLIENT)
    assert not go_accepts(*served_by(made))


def test_a_root_of_version_1_is_taken(save):
    made = Made("issuing", Made("root", **dict.fromkeys(USUAL)), authorityKeyIdentifier="none")

    save(made.fields)
    assert openssl_accepts(*served_by(made), checks=ORDINARY_CLIENT)


def test_every_link_must_be_in_date_and_in_order(save, clock):
    root = Brought("root", days=1)
    made = Brought("issuing", root)
    assert "reverse order" in save(made.fields | {"certificate": root.pem + made.pem}, status=2)

    clock.skip(days=2)
    assert "root expired on" in save(made.fields, status=2)
    clock.skip(days=-5)
    assert "issuing is not valid until" in save(made.fields, status=2)


def test_a_malformed_issuer_name_is_refused(save):
    made = Made("root")
    der = openssl("x509 -in crt -outform der", crt=made.pem).replace(b"Example", b"Ex\xffmple", 1)

    assert "malformed" in save(made.fields | {"certificate": ssl.DER_cert_to_PEM_cert(der)}, status=2)


def test_a_root_that_was_renewed_after_it_issued_the_ca_is_named(save):
    made = issuing(authorityKeyIdentifier="keyid,issuer:always")

    assert "root is not the issuer" in save(made.fields | {"certificate": made.pem + Made("root").pem}, status=2)


def test_the_trial_is_for_the_clusters_own_suffix(save):
    Cluster.objects.update(dns_suffix="corp.example")

    assert 'admits "svc" and "svc.corp.example"' in save(permitting("svc", "cluster.local").fields, status=2)
    assert save(permitting("svc", "corp.example").fields) == ""


def test_a_proved_chain_vouches_for_no_certificate_that_another_key_signed():
    made, impostor = Made("root"), Made("root", key_name="another")

    assert verify(leaf_of(made), made.chain, "", made.root, HOST) is None
    assert "signature" in verify(leaf_of(impostor), made.chain, "", made.root, HOST).text


SUBTREES = st.lists(
    st.sampled_from(
        [
            f"{dot}{start}{end}"
            for dot in ("", ".")
            for start in ("svc", "shop.svc", "hop.svc", "WEB.shop.svc")
            for end in ("", ".cluster.local")
        ]
    ),
    max_size=3,
    unique=True,
)


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(permitted=SUBTREES, excluded=SUBTREES.map(lambda subtrees: subtrees[:1]), headless=st.booleans())
def test_the_planner_reads_name_constraints_as_openssl_does(permitted, excluded, headless):
    rules = [*(f"permitted;DNS:{one}" for one in permitted), *(f"excluded;DNS:{one}" for one in excluded)]
    made = Made("root", nameConstraints=",".join(rules))
    names = constraints.service_names("web", "shop", "cluster.local")
    names += [f"*.{name}" for name in names if headless]

    admitted = rejection_of(leaf_of(made, names), "", made.root, HOST) is None
    assert admitted == (not constraints.violation(made.chain, names))
    if admitted:
        assert not constraints.violation(made.chain, constraints.trial_names(made.chain, "cluster.local"))


def test_a_successor_without_its_root_warns_unless_the_old_bundle_trusts_it(pullplane):
    Cluster.objects.create(name="main")
    authority, root = {"kind": "CertificateAuthority", "name": "ca", "cluster": "main"}, Made("root")
    pullplane.apply(authority | root.fields)

    for successor, warns in (Made("issuing", root), False), (Made("foreign", Made("another")), True):
        said = pullplane.apply(authority | successor.fields | {"certificate": successor.pem}).err
        assert ("until it has loaded the combined bundle" in said) == warns


def test_a_certificate_is_verified_on_a_python_that_has_no_files_in_memory(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    made = Made("root")
    leaf = leaf_of(made, [HOST])

    assert rejection_of(leaf, "", made.root, HOST) is None
    assert "mismatch" in rejection_of(leaf, "", made.root, "other.shop.svc").text
