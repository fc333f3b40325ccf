"""The works that a paragraph on methods, and the manual's page of methods, may cite."""

from typing import NamedTuple


class Citation(NamedTuple):
    authors: str  # separated by commas, each as a surname and initials
    year: int
    title: str
    source: str
    doi: str = ""

    @property
    def label(self) -> str:
        """As it stands in a text."""
        names = [author.rpartition(" ")[0] for author in self.authors.split(", ")]
        return f"{names[0] + ' et al.' if names[2:] else ' and '.join(names)} {self.year}"

    def __str__(self) -> str:
        link = f" doi:{self.doi}" * bool(self.doi)
        return f"{self.authors} ({self.year}). {self.title}. {self.source}.{link}"


CITATIONS = {
    "vine": Citation(
        "Aas K, Czado C, Frigessi A, Bakken H",
        2009,
        "Pair-copula constructions of multiple dependence",
        "Insurance: Mathematics and Economics 44:182–198",
        "10.1016/j.insmatheco.2007.02.001",
    ),
    "stopping": Citation(
        "Boender CGE, Rinnooy Kan AHG",
        1987,
        "Bayesian stopping rules for multistart global optimization methods",
        "Mathematical Programming 37:59–80",
    ),
    "tau": Citation(
        "Cao Y, Gillespie DT, Petzold LR",
        2006,
        "Efficient step size selection for the tau-leaping simulation method",
        "Journal of Chemical Physics 124:044109",
        "10.1063/1.2159468",
    ),
    "scaling": Citation(
        "Castro M, de Boer RJ",
        2020,
        "Testing structural identifiability by a simple scaling method",
        "PLoS Computational Biology 16:e1008248",
        "10.1371/journal.pcbi.1008248",
    ),
    "pcn": Citation(
        "Cotter SL, Roberts GO, Stuart AM, White D",
        2013,
        "MCMC methods for functions: modifying old algorithms to make them faster",
        "Statistical Science 28:424–446",
        "10.1214/13-STS421",
    ),
    "residuals": Citation(
        "Dunn PK, Smyth GK",
        1996,
        "Randomized quantile residuals",
        "Journal of Computational and Graphical Statistics 5:236–244",
    ),
    "predictive_check": Citation(
        "Gelman A, Meng XL, Stern H",
        1996,
        "Posterior predictive assessment of model fitness via realized discrepancies",
        "Statistica Sinica 6:733–807",
    ),
    "ssa": Citation(
        "Gillespie DT",
        1977,
        "Exact stochastic simulation of coupled chemical reactions",
        "Journal of Physical Chemistry 81:2340–2361",
        "10.1021/j100540a008",
    ),
    "smmala": Citation(
        "Girolami M, Calderhead B",
        2011,
        "Riemann manifold Langevin and Hamiltonian Monte Carlo methods",
        "Journal of the Royal Statistical Society B 73:123–214",
        "10.1111/j.1467-9868.2010.00765.x",
    ),
    "tpcn": Citation(
        "Grumitt RDP, Karamanis M, Seljak U",
        2024,
        "Sequential Kalman Monte Carlo for gradient-free inference in Bayesian inverse problems",
        "arXiv:2407.07781v1",
    ),
    "metropolis": Citation(
        "Haario H, Saksman E, Tamminen J",
        2001,
        "An adaptive Metropolis algorithm",
        "Bernoulli 7:223–242",
        "10.2307/3318737",
    ),
    "total_index": Citation(
        "Jansen MJW",
        1999,
        "Analysis of variance designs for model output",
        "Computer Physics Communications 117:35–43",
        "10.1016/S0010-4655(98)00154-4",
    ),
    "prediction_profile": Citation(
        "Kreutz C, Raue A, Timmer J",
        2012,
        "Likelihood based observability analysis and confidence intervals for predictions of "
        "dynamic models",
        "BMC Systems Biology 6:120",
        "10.1186/1752-0509-6-120",
    ),
    "thinning": Citation(
        "Lewis PAW, Shedler GS",
        1979,
        "Simulation of nonhomogeneous Poisson processes by thinning",
        "Naval Research Logistics Quarterly 26:403–413",
        "10.1002/nav.3800260304",
    ),
    "information": Citation(
        "Lindley DV",
        1956,
        "On a measure of the information provided by an experiment",
        "Annals of Mathematical Statistics 27:986–1005",
        "10.1214/aoms/1177728069",
    ),
    "prcc": Citation(
        "Marino S, Hogue IB, Ray CJ, Kirschner DE",
        2008,
        "A methodology for performing global uncertainty and sensitivity analysis in systems "
        "biology",
        "Journal of Theoretical Biology 254:178–196",
        "10.1016/j.jtbi.2008.04.011",
    ),
    "abc_mcmc": Citation(
        "Marjoram P, Molitor J, Plagnol V, Tavaré S",
        2003,
        "Markov chain Monte Carlo without likelihoods",
        "Proceedings of the National Academy of Sciences 100:15324–15328",
        "10.1073/pnas.0306899100",
    ),
    "bridge": Citation(
        "Meng XL, Wong WH",
        1996,
        "Simulating ratios of normalizing constants via a simple identity: a theoretical "
        "exploration",
        "Statistica Sinica 6:831–860",
    ),
    "morris": Citation(
        "Morris MD",
        1991,
        "Factorial sampling plans for preliminary computational experiments",
        "Technometrics 33:161–174",
        "10.1080/00401706.1991.10484804",
    ),
    "shapley": Citation(
        "Owen AB",
        2014,
        "Sobol' indices and Shapley value",
        "SIAM/ASA Journal on Uncertainty Quantification 2:245–251",
        "10.1137/130936233",
    ),
    "flow": Citation(
        "Papamakarios G, Pavlakou T, Murray I",
        2017,
        "Masked autoregressive flow for density estimation",
        "Advances in Neural Information Processing Systems 30",
        "10.48550/arXiv.1705.07057",
    ),
    "jumps": Citation(
        "Pasarica C, Gelman A",
        2010,
        "Adaptively scaling the Metropolis algorithm using expected squared jumped distance",
        "Statistica Sinica 20:343–364",
    ),
    "given_data": Citation(
        "Plischke E, Borgonovo E, Smith CL",
        2013,
        "Global sensitivity measures from given data",
        "European Journal of Operational Research 226:536–550",
        "10.1016/j.ejor.2012.11.047",
    ),
    "profile": Citation(
        "Raue A, Kreutz C, Maiwald T, Bachmann J, Schilling M, Klingmüller U, Timmer J",
        2009,
        "Structural and practical identifiability analysis of partially observed dynamical "
        "models by exploiting the profile likelihood",
        "Bioinformatics 25:1923–1929",
        "10.1093/bioinformatics/btp358",
    ),
    "log_variance": Citation(
        "Richter L, Boustati A, Nüsken N, Ruiz FJR, Akyildiz ÖD",
        2020,
        "VarGrad: a low-variance gradient estimator for variational inference",
        "Advances in Neural Information Processing Systems 33",
    ),
    "sobol": Citation(
        "Saltelli A, Annoni P, Azzini I, Campolongo F, Ratto M, Tarantola S",
        2010,
        "Variance based sensitivity analysis of model output. Design and estimator for the "
        "total sensitivity index",
        "Computer Physics Communications 181:259–270",
        "10.1016/j.cpc.2009.09.018",
    ),
    "adjoint": Citation(
        "Sandu A, Miehe P",
        2010,
        "Forward, tangent linear, and adjoint Runge–Kutta methods for stiff chemical kinetic "
        "simulations",
        "International Journal of Computer Mathematics",
    ),
    "series": Citation(
        "Sedoglavic A",
        2002,
        "A probabilistic algorithm to test local algebraic observability in polynomial time",
        "Journal of Symbolic Computation 33:735–755",
        "10.1006/jsco.2002.0532",
    ),
    "rodas": Citation(
        "Steinebach G",
        2023,
        "Construction of Rosenbrock–Wanner method Rodas5P and numerical benchmarks within the "
        "Julia Differential Equations package",
        "BIT Numerical Mathematics 63:27",
        "10.1007/s10543-023-00967-x",
    ),
    "tempering": Citation(
        "Syed S, Bouchard-Côté A, Deligiannidis G, Doucet A",
        2022,
        "Non-reversible parallel tempering: a scalable highly parallel MCMC scheme",
        "Journal of the Royal Statistical Society B 84:321–350",
        "10.1111/rssb.12464",
    ),
    "independence": Citation(
        "Tierney L",
        1994,
        "Markov chains for exploring posterior distributions",
        "Annals of Statistics 22:1701–1728",
        "10.1214/aos/1176325750",
    ),
    "abc_smc": Citation(
        "Toni T, Welch D, Strelkowa N, Ipsen A, Stumpf MPH",
        2009,
        "Approximate Bayesian computation scheme for parameter inference and model selection in "
        "dynamical systems",
        "Journal of the Royal Society Interface 6:187–202",
        "10.1098/rsif.2008.0172",
    ),
    "geodesic": Citation(
        "Transtrum MK, Sethna JP",
        2012,
        "Improvements to the Levenberg-Marquardt algorithm for nonlinear least-squares "
        "minimization",
        "arXiv:1201.5885",
    ),
    "rnade": Citation(
        "Uria B, Murray I, Larochelle H",
        2013,
        "RNADE: the real-valued neural autoregressive density-estimator",
        "Advances in Neural Information Processing Systems 26:2175–2183",
    ),
    "loo": Citation(
        "Vehtari A, Gelman A, Gabry J",
        2017,
        "Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC",
        "Statistics and Computing 27:1413–1432",
        "10.1007/s11222-016-9696-4",
    ),
    "r_hat": Citation(
        "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner PC",
        2021,
        "Rank-normalization, folding, and localization: an improved R-hat for assessing "
        "convergence of MCMC",
        "Bayesian Analysis 16:667–718",
        "10.1214/20-BA1221",
    ),
    "pareto": Citation(
        "Vehtari A, Simpson D, Gelman A, Yao Y, Gabry J",
        2024,
        "Pareto smoothed importance sampling",
        "Journal of Machine Learning Research 25(72):1–58",
    ),
    "extrande": Citation(
        "Voliotis M, Thomas P, Grima R, Bowsher CG",
        2016,
        "Stochastic simulation of biomolecular networks in dynamic environments",
        "PLoS Computational Biology 12:e1004923",
        "10.1371/journal.pcbi.1004923",
    ),
}


def cite(*keys: str) -> str:
    return f"({'; '.join(CITATIONS[key].label for key in keys)})"


class Paragraph(NamedTuple):
    text: str

    @property
    def references(self) -> list[str]:
        return sorted(str(work) for work in CITATIONS.values() if work.label in self.text)

    def __str__(self) -> str:
        return "\n".join([self.text, "", *self.references]).strip()
