"""Stan's own functions that stanli lacks or gets wrong, written in Stan."""

import re

PREFIX = "supplied_"  # since Stan lets no program redefine a function of its own
_OF_VECTORS = {
    "norm1": "real norm1(TYPE x) { return sum(abs(x)); }",
    "norm2": "real norm2(TYPE x) { return sqrt(sum(square(x))); }",
    "distance": """real distance(TYPE a, TYPE b) {
        return sqrt(dot_self(to_vector(a) - to_vector(b))); }""",
}
# stanli takes one set of points, and of several length scales it would use only the first.
_OF_POINTS = """
    matrix NAME(array[] POINT x, real s, real l) { return BUILT_IN(x, s, l); }
    matrix NAME(array[] POINT x, array[] POINT z, real s, real l) {
        return BUILT_IN(append_array(x, z), s, l)[:size(x), size(x) + 1:]; }"""
_WITH_SCALES = """
    matrix NAME(array[] vector x, real s, array[] real l) {
        array[size(x)] vector[size(l)] u;
        for (i in 1:size(x)) u[i] = x[i] ./ to_vector(l);
        return BUILT_IN(u, s, 1.0); }
    matrix NAME(array[] vector x, array[] vector z, real s, array[] real l) {
        array[size(x) + size(z)] vector[size(l)] u = append_array(x, z);
        for (i in 1:size(u)) u[i] = u[i] ./ to_vector(l);
        return BUILT_IN(u, s, 1.0)[:size(x), size(x) + 1:]; }"""
_COVARIANCE = "".join(_OF_POINTS.replace("POINT", x) for x in ("real", "vector")) + _WITH_SCALES
_KERNELS = "gp_exp_quad_cov", "gp_exponential_cov", "gp_matern32_cov", "gp_matern52_cov"

SUPPLEMENTS = {
    **{
        name: " ".join(text.replace("TYPE", x) for x in ("vector", "row_vector", "array[] real"))
        for name, text in _OF_VECTORS.items()
    },
    # Between @ signs, a name stays that of stanli's function.
    **{
        name: _COVARIANCE.replace("NAME", name).replace("BUILT_IN", f"@{name}@")
        for name in _KERNELS
    },
    "chol2inv": """matrix chol2inv(matrix L) {
        return crossprod(mdivide_left_tri_low(L, diag_matrix(rep_vector(1, rows(L))))); }""",
    # Bird's algorithm, which needs no pivots, and so no branch on a parameter.
    "determinant": """real determinant(matrix A) {
        int n = rows(A); matrix[n, n] X = A;
        for (k in 2:n) {
            real below = 0;
            for (r in 1:n) {
                int i = n + 1 - r; real entry = X[i, i];
                X[i, i] = -below; below += entry;
                for (j in 1:i - 1) X[i, j] = 0;
            }
            X = X * A;
        }
        return n % 2 == 1 ? X[1, 1] : -X[1, 1]; }""",
    "gp_periodic_cov": """matrix gp_periodic_cov(array[] real x, real size, real scale, real p) {
        matrix[num_elements(x), num_elements(x)] at = rep_matrix(to_vector(x), num_elements(x));
        return square(size) * exp(-2 * square(sin(pi() / p * (at - at')) / scale)); }""",
    "hmm_marginal": """real hmm_marginal(matrix log_omega, matrix Gamma, vector rho) {
        vector[rows(rho)] ahead = rho; real total = 0;
        for (t in 1:cols(log_omega)) {
            real top = max(log_omega[:, t]);
            vector[rows(rho)] joint = ahead .* exp(log_omega[:, t] - top);
            total += top + log(sum(joint));
            ahead = Gamma' * joint / sum(joint);
        }
        return total; }""",
    "inc_beta": "real inc_beta(real a, real b, real x) { return beta_cdf(x | a, b); }",
    "int_step": "int int_step(real x) { return x > 0; }",
    "log_determinant_spd": """real log_determinant_spd(matrix A) {
        return 2 * sum(log(diagonal(cholesky_decompose(A)))); }""",
    "matrix_exp_multiply": """matrix matrix_exp_multiply(matrix A, matrix B) {
        return matrix_exp(A) * B; }""",
    "matrix_power": """matrix matrix_power(matrix A, int n) {
        matrix[rows(A), rows(A)] P = identity_matrix(rows(A));
        for (k in 1:n) P = P * A;
        return P; }""",
    # Gram and Schmidt's method. Its second pass restores the digits that the first loses.
    "qr_thin_Q": """matrix qr_thin_Q(matrix A) {
        matrix[rows(A), cols(A)] Q = rep_matrix(0, rows(A), cols(A));
        for (k in 1:cols(A)) {
            vector[rows(A)] v = A[:, k];
            for (pass in 1:2) v = v - Q * (v' * Q)';
            Q[:, k] = v / sqrt(dot_self(v));
        }
        return Q; }""",
    "qr_thin_R": """matrix qr_thin_R(matrix A) {
        matrix[cols(A), cols(A)] R = qr_thin_Q(A)' * A;
        for (i in 2:cols(A)) for (j in 1:i - 1) R[i, j] = 0;
        return R; }""",
    "scale_matrix_exp_multiply": """matrix scale_matrix_exp_multiply(real t, matrix A, matrix B) {
        return matrix_exp(t * A) * B; }""",
    "sub_row": "row_vector sub_row(matrix A, int i, int j, int n) { return A[i, j:j + n - 1]; }",
    "symmetrize_from_lower_tri": """matrix symmetrize_from_lower_tri(matrix A) {
        matrix[rows(A), rows(A)] S = A;
        for (i in 2:rows(A)) for (j in 1:i - 1) S[j, i] = A[i, j];
        return S; }""",
    "to_array_2d": """array[,] real to_array_2d(matrix A) {
        array[rows(A), cols(A)] real x;
        for (i in 1:rows(A)) for (j in 1:cols(A)) x[i, j] = A[i, j];
        return x; }""",
    "trace": "real trace(matrix A) { return sum(diagonal(A)); }",
    "trace_quad_form": "real trace_quad_form(matrix A, matrix B) { return sum(B .* (A * B)); }",
}


def supplemented(code: str) -> str:
    """The same lines, with the definitions on the first. The code must have no comments."""
    own = re.findall(r"(?:\bvoid|\bint|\breal|vector|\bmatrix)\s+(\w+)\s*\(", code)
    call = re.compile(rf'"[^"\n]*"|\b({"|".join(SUPPLEMENTS.keys() - own)})(?=\s*\()')
    called = set(call.findall(code)) - {""}
    called |= {name for each in called for name in call.findall(SUPPLEMENTS[each])}
    if not called:
        return code
    added = " ".join(" ".join(SUPPLEMENTS[name].split()) for name in sorted(called))
    code, found = re.subn(r"^\s*functions\s*{", lambda start: start[0] + added, code)
    code = code if found else f"functions {{{added}}}{code}"
    code = call.sub(lambda at: PREFIX + at[1] if at[1] else at[0], code)
    return re.sub(r"@(gp_\w+)@", r"\1", code)
